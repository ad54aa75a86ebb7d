from tokmend.cli.app import main

main()
