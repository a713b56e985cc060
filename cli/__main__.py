from mbolab.cli import main

main()
