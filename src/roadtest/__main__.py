from roadtest.cli import main

main()
