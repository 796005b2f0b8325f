"""Finds people and places with BIO tags, from a few made-up sentences."""

from itertools import product

import sepset

PEOPLE, PLACES = ["Ada Lovelace", "Gauss", "Emmy Noether", "Andrey Markov"], ["Paris", "New York", "Cape Town", "Rome"]


def features(words):
    return [{"title": word.istitle(), "word": word, "before": before} for before, word in zip(["", *words], words)]


def tags(name, kind):
    return [f"B-{kind}"] + [f"I-{kind}"] * name.count(" ")


X, y = [], []
for person, place, verb in product(PEOPLE, PLACES, ["went to", "lectured in", "wrote from"]):
    X.append(features(f"{person} {verb} {place}".split()))
    y.append([*tags(person, "PERSON"), "O", "O", *tags(place, "PLACE")])
tagger = sepset.CRF(constraints="bio").fit(X, y)

words = ["Thomas", "Bayes", "went", "to", "Tunbridge", "Wells"]
entities = []
for word, tag in zip(words, tagger.predict([features(words)])[0]):
    if tag != "O":
        entities.append((f"{entities.pop()[0]} {word}" if tag.startswith("I-") else word, tag[2:]))
print(entities)
