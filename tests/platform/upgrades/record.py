"""Record a release for the upgrade test, by running that release's own code. Run it by hand, once:

    python -m tests.platform.upgrades.record COMMIT NAME

It writes `releases/NAME/`, which the test finds by itself. A recorded release is never edited.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[2]


def record(commit, name):
    with TemporaryDirectory() as release, TemporaryDirectory() as scratch:
        archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", release], input=archive.stdout, check=True)
        # The release's packages, and its own test support, come before any that are installed.
        roots = [Path(release, root) for root in ("platform", "recommenders", "analysis", ".")]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("DIGESTLAB_")}
        environment["PYTHONPATH"] = os.pathsep.join(map(str, roots))
        story = [sys.executable, HERE / "story.py", release, HERE / "releases" / name]
        subprocess.run(story, cwd=scratch, env=environment, check=True)


if __name__ == "__main__":
    record(*sys.argv[1:])
