import sys
from pathlib import Path

# pytest's import mode leaves this folder off the path, and the commands' processes import from it too.
sys.path.append(str(Path(__file__).parent))
