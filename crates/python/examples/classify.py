"""Trains on rendered frames, saves and loads the model, and recognises objects that it has not seen."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.model_selection import StratifiedGroupKFold

import cfk_gpu


def main() -> None:
    frames, labels, objects = cfk_gpu.make_frames(categories=4, instances=24, frames=192)
    train, test = next(StratifiedGroupKFold(3).split(frames, labels, objects))
    classifier = cfk_gpu.CfkClassifier(image_size=48, filters=32, dimensions=20, gaussians=16, patches=20_000)
    classifier.fit([frames[row] for row in train], labels[train])
    with TemporaryDirectory() as folder:
        path = Path(folder, "objects.safetensors")
        classifier.save(path)
        accuracy = cfk_gpu.load(path).score([frames[row] for row in test], labels[test])
    print(f"{accuracy:.0%} of {len(test)} generated frames of unseen objects are right")
    if accuracy <= 0.5:
        sys.exit("that is no more than twice what guessing gives")


if __name__ == "__main__":
    main()
