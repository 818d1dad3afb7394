"""Recordings that the tests of the exports and of the HTML report share."""

import random

from synthetic import LIBC, MS, Frame, Recording

TEMPLATE = "deep<" + "std::pair<int, " * 1400 + "int" + ">" * 1401
AWKWARD_NAMES = [
    'say "hi" \\ it\'s',
    "</script><script>window.hacked=1</script><!--",
    "<img src=x onerror=window.hacked=1>]]>&amp;",
    "<[u8; 4] as Hash>::hash",
    "two\nlines\r",
    "\x1b[31mred\x07",
    "=SUM(A1)",
    "worker 3",
    "(anonymous namespace)::run",
    "(7)",
    b"cut \xe2\x82",
    TEMPLATE,
]


def awkward(path):
    """Each awkward name is a function, a file and a thread. Stacks are three deep, and allocate 1, 2, 3... times."""
    with Recording(path, command=("./app", "</title></script>", 'a "b"\n')) as recording:
        for count, name in enumerate(AWKWARD_NAMES, 1):
            file = b"/src/" + (name if isinstance(name, bytes) else name.encode())[:200]
            recording.add(["main", "call", Frame(name, file=file)], thread=recording.thread(name[:200]), cpu=4 * MS,
                          allocs=count, allocated=count, peak=count)
    return path


def random_profile(path, seed):
    """Two processes and three threads over six seconds, with recursion, inlining, frees and a shared library."""
    generator = random.Random(seed)
    frames = [Frame(f"f{n}", line=generator.randint(1, 50)) for n in range(6) for _ in range(2)]
    frames.append(Frame("small", "/usr/include/small.h", inlined=True))
    stacks = [["main", *generator.choices(frames, k=generator.randint(0, 7))] for _ in range(30)]
    stacks += [[*stack, Frame("copy", None, None, LIBC)] for stack in stacks[:10]]
    with Recording(path) as recording:
        threads = [1, recording.thread("worker"), recording.process("child")]
        held = []
        for second in range(6):
            for _ in range(min(len(held), 10 * second)):
                stack, thread, count, size = held.pop(generator.randrange(len(held)))
                recording.add(stack, thread=thread, frees=count, freed=size, peak=-size if second < 3 else 0)
            for _ in range(30):
                block = (generator.choice(stacks), generator.choice(threads), generator.randint(1, 9),
                         generator.randint(10, 10**10))
                held.append(block)
                recording.add(block[0], thread=block[1], cpu=generator.randint(1, 5) * 4 * MS, allocs=block[2],
                              allocated=block[3], temporary=second % 2, peak=block[3] if second < 3 else 0)
            recording.checkpoint()
    return path
