"""The job of `bill` and `http`: a coordinator has 25 delegates each read some files and report."""
import random
from dataclasses import dataclass

WIDTH = 25
# In characters.
REQUEST, TASK, REPORT, ANSWER = 600, 400, 1_200, 1_200
WORDS = """the a of to in is that when each request session cache buffer index error retry timeout lock queue
parser reads writes returns checks drops before after without never value length handler config `flush()` "closed"
""".split()


@dataclass(frozen=True)
class Task:
    label: str
    prompt: str
    files: dict[str, str]
    report: str


def prose(opening: str, size: int) -> str:
    """The same text on every run, with lines and quotes for an encoder to escape."""
    choose, text = random.Random(opening).choices, opening
    while len(text) < size:
        text += "\n" + " ".join(choose(WORDS, k=10))
    return text[: size - 1] + "."


def tasks(reads: int, file_size: int) -> list[Task]:
    def task(part: str) -> Task:
        paths = [f"src/{part}/file{number}.rs" for number in range(reads)]
        prompt = prose(f"Review {', '.join(paths)}.", TASK)
        files = {path: prose(f"// {path}", file_size) for path in paths}
        return Task(f"Review {part}", prompt, files, prose(f"Report on {part}.", REPORT))

    return [task(f"part{index:02}") for index in range(WIDTH)]


# The delegates of `bill` read little, lest their bytes hide the coordinator's.
TASKS = {"bill": tasks(reads=1, file_size=4_000), "http": tasks(reads=4, file_size=10_000)}
QUESTION = prose("Review every part of the code base.", REQUEST)
SUMMARY = prose("The review is done.", ANSWER)
