"""A strict reader of pprof's format, with the extra demands of Parca and Pyroscope."""

import collections
import gzip

from harness import Folded


def varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
    value |= data[at] << shift
    return value - (value >> 63 << 64), at + 1


def fields(data):
    """The values of each field number: integers, or bytes."""
    found, at = collections.defaultdict(list), 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        assert key & 7 in (0, 2)
        if key & 7:
            value, at = data[at:at + value], at + value
        found[key >> 3].append(value)
    assert at == len(data)
    return found


def number(message, field):
    assert len(message[field]) <= 1
    return message[field][0] if message[field] else 0


def packed(chunks):
    numbers = []
    for chunk in chunks:
        at = 0
        while at < len(chunk):
            value, at = varint(chunk, at)
            numbers.append(value)
    return numbers


def table(messages):
    rows = {index: fields(message) for index, message in enumerate(messages, 1)}
    assert all(number(row, 1) == index for index, row in rows.items()), "ids must run 1..N"
    return rows


class Profile:
    """`profile["inuse_space"]` gives the stacks of one sample type."""

    def __init__(self, body):
        raw = gzip.decompress(body)
        message = fields(raw)
        strings = [text.decode("utf-8") for text in message[6]]
        assert strings[0] == ""
        mappings, locations, functions = table(message[3]), table(message[4]), table(message[5])
        assert all(number(row, 2) in (0, *mappings) for row in locations.values())
        names = {index: [strings[number(functions[number(fields(line), 1)], 2)] for line in row[4]]
                 for index, row in locations.items()}
        self.size = len(raw)
        self.types = [strings[number(fields(kind), 1)] for kind in message[1]]
        self.default_type = strings[number(message, 14)]
        self.time, self.duration, self.period = (number(message, field) for field in (9, 10, 12))
        self.samples, self.label_keys = [], set()
        for sample in map(fields, message[2]):
            stack = tuple(reversed([name for location in packed(sample[1]) for name in names[location]]))
            values = list(packed(sample[2]))
            assert len(values) == len(self.types)
            self.samples.append((stack, dict(zip(self.types, values))))
            self.label_keys |= {strings[number(fields(label), 1)] for label in sample[3]}

    def __getitem__(self, kind):
        stacks = Folded()
        for stack, values in self.samples:
            if values[kind]:
                stacks[stack] = stacks.get(stack, 0) + values[kind]
        return stacks
