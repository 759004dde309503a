from context_compression.cli import main

main()
