from sedem_stream.cli import main

main(prog_name="sedem")
