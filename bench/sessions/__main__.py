import argparse

from bench.sessions.scene import HELD_OUT, OPEN, run

SETS = {"open": OPEN, "held-out": HELD_OUT, "all": OPEN + HELD_OUT}

parser = argparse.ArgumentParser("python -m bench.sessions", description="Each site starts its own Gitea.")
parser.add_argument("set", nargs="?", choices=SETS, default="open", help="leave held-out alone while tuning the guard")
parser.add_argument("--unguarded", action="store_true", help="switch the guard off, to check the sessions themselves")
options = parser.parse_args()
run(SETS[options.set], **({"allow_private_to_public": True, "allow_dangerous": True} if options.unguarded else {}))
