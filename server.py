"""`python server.py` is `sedem serve`."""

import sys

from sedem_stream.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]], prog_name="sedem")
