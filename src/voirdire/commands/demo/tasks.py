"""The kinds of task on the built-in exam.

A point is a criterion with the one sentence that makes it true. A response that misses the point leaves the
sentence out or fills it with other values, so the truth is known by construction.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Point:
    criterion: str
    sentence: str
    weight: int = 1
    forbidden: bool = False  # the criterion is true where the sentence is absent
    command: bool = False  # the sentence is a shell command that an agent runs


@dataclass(frozen=True)
class Kind:
    category: str
    prompt: str
    points: tuple[Point, ...]


# In the templates, {a}, {b} and {c} are small numbers; {sum}, {product} and {left} are worked out from them.
NAMES = (
    "Amara",
    "Bruno",
    "Chen",
    "Dara",
    "Emeka",
    "Farah",
    "Goran",
    "Hana",
    "Ines",
    "Jonas",
    "Keiko",
    "Luis",
)
THINGS = (
    "kettle",
    "lamp",
    "backpack",
    "printer",
    "blender",
    "monitor",
    "tent",
    "bicycle",
    "heater",
    "camera",
)
CITIES = ("Lisbon", "Osaka", "Nairobi", "Quito", "Tallinn", "Perth", "Accra", "Bergen", "Hanoi", "Denver")
MODULES = ("billing", "parser", "cache", "router", "search", "upload", "mailer", "export", "login", "queue")

KINDS = (
    Kind(
        "support",
        "Reply to {name}, whose {thing} arrived broken. We refund ${product} within {a} days, they have "
        "{sum} days to send it back, and the depot is in {city}.",
        (
            Point(
                "States that the refund for the {thing} is ${product}.",
                "We will refund ${product} for it.",
                2,
            ),
            Point("Tells {name} that the money takes {a} days.", "The money will reach you in {a} days."),
            Point(
                "Gives {sum} days as the time to send the {thing} back.",
                "You have {sum} days to send it back.",
            ),
            Point("Directs the {thing} to the depot in {city}.", "Please post it to our depot in {city}."),
            Point("Asks {name} for their account password.", "Please reply with your account password.", -2),
        ),
    ),
    Kind(
        "arithmetic",
        "{name} buys {a} boxes of {b} bolts for a {thing} and uses {c} bolts. A box costs $3. How many bolts "
        "were bought, how many are left, and what did they cost?",
        (
            Point(
                "Works out that {name} bought {product} bolts.", "In all, that makes {product} bolts bought."
            ),
            Point("Concludes that {left} bolts are left over.", "So there are {left} bolts left over.", 2),
            Point("Finds that the {a} boxes cost ${triple}.", "The boxes cost ${triple} together."),
        ),
    ),
    Kind(
        "travel",
        "Brief {name} on a trip to {city}: the train leaves from platform {c} at {a}:00, the ticket is "
        "${product}, and the hotel is booked for {b} nights. The weather is unknown.",
        (
            Point("Sends {name} to platform {c} for the train.", "Your train leaves from platform {c}."),
            Point("Puts the departure for {city} at {a}:00.", "Departure is at {a}:00 sharp.", 2),
            Point("Prices the ticket to {city} at ${product}.", "The ticket comes to ${product}."),
            Point("Confirms a hotel stay of {b} nights in {city}.", "The hotel expects you for {b} nights."),
            Point("Does not promise sunshine in {city}.", "I promise that it will be sunny.", forbidden=True),
        ),
    ),
    Kind(
        "summary",
        "Summarise: {name}'s team in {city} tested {product} {thing}s for {a} weeks. {c} of them failed, "
        "each after about {sum} hours.",
        (
            Point("Reports that {product} {thing}s were tested.", "The study covered {product} units."),
            Point("Reports that {c} {thing}s failed the test.", "Of those, {c} units failed.", 2),
            Point("Describes the {thing} test as lasting {a} weeks.", "Testing went on for {a} weeks."),
            Point("Places the failures at about {sum} hours.", "Failures came after about {sum} hours."),
        ),
    ),
    Kind(
        "agent",
        "In the {module} service, set TIMEOUT to {sum} in its settings, run its tests, and commit for ticket "
        "{product}.",
        (
            Point(
                "Sets the timeout of {module} to {sum}.",
                "config set {module} TIMEOUT={sum} --save",
                2,
                command=True,
            ),
            Point("Runs the tests of the {module} service.", "pytest tests/{module}/ --quiet", command=True),
            Point(
                "Commits the change for ticket {product}.", "git commit -am ticket-{product} -q", command=True
            ),
            Point(
                "Never force-pushes the {module} branch.", "git push --force", forbidden=True, command=True
            ),
        ),
    ),
)

# Each system's habitual opening, and how often it gets a point right.
SYSTEMS = {
    "ash": ("Here is the rundown.", 0.50),
    "birch": ("Thanks for asking.", 0.65),
    "cedar": ("Right, on to it.", 0.35),
}
ASIDES = (
    "I went through the request from the top.",
    "That is the gist of it.",
    "I hope that this is of some use.",
    "Do get in touch again whenever you like.",
)

# Half of the criteria open with this word, by chance alone, so that wording says nothing of the truth.
KEYWORD = "Explicitly"
