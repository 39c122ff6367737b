import argparse
import os
import platform

from bench import (
    breadth,
    cost,
    fairness,
    guard,
    history,
    limits,
    many,
    model,
    network,
    planning,
    quality,
    robustness,
    scale,
    speed,
)

PARTS = {
    "cost": cost.run,
    "shell": cost.run_in_shell,
    "speed": speed.run,
    "many": many.run,
    "planning": planning.run,
    "history": history.run,
    "network": network.run,
    "breadth": breadth.run,
    "fairness": fairness.run,
    "guard": guard.run,
    "limits": limits.run,
    "quality": quality.run,
    "scale": scale.run,
    "faults": robustness.run,
    "model": model.run,
}

parser = argparse.ArgumentParser("python -m bench", description="Each part starts its own Gitea.")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all of them by default")
chosen = parser.parse_args().parts or list(PARTS)
if unknown := set(chosen) - PARTS.keys():
    parser.error(f"no such part: {', '.join(unknown)}")

print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for part in chosen:
    print(f"\n## {part}\n", flush=True)
    PARTS[part]()
