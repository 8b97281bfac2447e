"""Plant wrong labels in a set, and see how early the report's gallery shows them.

python benchmarks/wrong_labels.py neu-steel/all.csv --method fractal --plantings 10
"""

import argparse
from dataclasses import replace

import numpy as np

import smallsight as ss
from smallsight.data.layouts import read_training_data
from smallsight.evaluation.mistakes import label_doubts


def places_of_planted(data, method, count, seed):
    """Each planted label's place, from 1, when the images are sorted by likeliest wrong label."""
    random, labels = np.random.default_rng(seed), list(data.labels)
    planted = random.choice(len(data), count, replace=False)
    for index in planted:
        labels[index] = str(random.choice(sorted(set(data.labels) - {labels[index]})))
    result = ss.train(replace(data, labels=labels), method=method)
    order = np.argsort(-label_doubts(result.metrics), kind="stable")
    paths = [result.data.paths[index] for index in order]
    return sorted(paths.index(data.paths[index]) + 1 for index in planted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder or a table, without a test split")
    parser.add_argument("--method", choices=("auto", "fractal"), default="auto")
    parser.add_argument("--plantings", type=int, default=3)
    parser.add_argument("--wrong", type=int, default=6, help="labels to plant each time")
    parser.add_argument("--first", type=int, default=12, help="images that a person looks at")
    options = parser.parse_args()
    data, _ = read_training_data(options.data)
    for seed in range(options.plantings):
        places = places_of_planted(data, options.method, options.wrong, seed)
        found = sum(place <= options.first for place in places)
        print(f"planting {seed}: {found} among the first {options.first}, at {places}", flush=True)


if __name__ == "__main__":
    main()
