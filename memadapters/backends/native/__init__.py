"""What the Chroma and Mem0 backends share: rows kept in a form that the plain library can use too."""
