from evenhand.cli.app import main

main()
