from memadapters.cli import main

main()
