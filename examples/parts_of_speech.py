"""Trains a part-of-speech tagger: python parts_of_speech.py TRAIN.conllu TEST.conllu"""

import gzip
import sys

import sepset


def read_conllu(path):
    """Each sentence's words and tags."""
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
        blocks = [[line.split("\t") for line in block.splitlines()] for block in file.read().split("\n\n")]
    sentences = [[row for row in rows if row[0].isdigit()] for rows in blocks]  # Not comments, ranges or empty nodes.
    return [[row[1] for row in rows] for rows in sentences if rows], [
        [row[3] for row in rows] for rows in sentences if rows
    ]


def features(words):
    around = ["<start>", *(word.lower() for word in words), "<end>"]
    return [
        {
            "bias": 1.0,
            "word": lower,
            "prefix": lower[:2],
            "suffix2": lower[-2:],
            "suffix3": lower[-3:],
            "title": word.istitle(),
            "upper": word.isupper(),
            "digit": word.isdigit(),
            "before": before,
            "after": after,
        }
        for word, before, lower, after in zip(words, around, around[1:], around[2:])
    ]


if __name__ == "__main__":
    (words, tags), (test_words, test_tags) = map(read_conllu, sys.argv[1:3])
    tagger = sepset.CRF(c2=0.1).fit([features(each) for each in words], tags)
    accuracy = tagger.score([features(each) for each in test_words], test_tags)
    print(f"{accuracy:.1%} of the test words are tagged rightly. The largest weights:\n{tagger.top_weights(10)}")
