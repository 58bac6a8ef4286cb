from hypertool.cli import main

main()
