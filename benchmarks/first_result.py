"""first_result.py PEER FOLDER THREADS: prints the seconds to load and call once, after the imports."""

import sys
import time
from pathlib import Path

from case import Case
from peers import PEERS


def main() -> None:
    peer, case, threads = PEERS[sys.argv[1]], Case(Path(sys.argv[2])), int(sys.argv[3])
    package, arguments = peer.import_package(), peer.arguments(case)
    start = time.perf_counter()
    results = peer.load(package, case, threads)(arguments)()
    print(time.perf_counter() - start, flush=True)
    case.check(results)


if __name__ == "__main__":
    main()
