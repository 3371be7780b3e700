"""The sizes of transformers' gradients. As a program, it writes them all to the folder that it is given."""

import sys
from pathlib import Path

# Each one's width, layers and vocabulary.
MODELS = {"small": (256, 6, 8_000), "BERT-base": (768, 12, 30_522)}


def write_sizes(folder: Path, model: str) -> Path:
    """Each gradient's elements, a line each."""
    width, layers, vocabulary = MODELS[model]
    norm = [width, width]
    layer = [width * width, width] * 4 + norm + [4 * width * width, 4 * width, 4 * width * width, width] + norm
    path = folder / f"gradients-{model}.txt"
    path.write_text(
        "".join(f"{size}\n" for size in [vocabulary * width, 512 * width, 2 * width, *norm, *layer * layers])
    )
    return path


if __name__ == "__main__":
    for name in MODELS:
        write_sizes(Path(sys.argv[1]), name)
