from sepset.cli import main

main()
