"""The rows that the reference answers are for."""

STORY = (
    "The ferry left Bergen at dawn with Ingrid Halvorsen at the wheel. She had worked for Nordkyst Lines since 1998, "
    "and she knew every rock between the harbour and the open sea. On that morning the cargo was forty crates of "
    "apples, two tractors and a piano that was bound for a school in Stavanger. Fog came down an hour later, so she "
    "slowed to six knots and sent her mate, Tomás Ferreira, to the bow with a lamp. "
)
WEATHER = (
    "Rain fell on the hills for most of the week, and the rivers rose a little every day. Farmers moved their sheep to "
    "higher fields, shops stacked sandbags by their doors, and children walked the long way round to school. "
)
ENDING = "The piano was tuned at last by Marguerite Okonkwo, who charged 900 kroner and stayed for supper."

# About 300 WordPiece tokens, and then about 700.
LONG = STORY + WEATHER * 4 + ENDING
LONGER = STORY + WEATHER * 13 + ENDING

TEXTS = [
    "I was charged twice for my subscription.",
    "  Café prices in Zürich are naïve; 東京 is cheaper 🙂\n",
    "",
    "A text may spell <pad> or [SEP] itself, and cost $5.",
    LONG,
    LONGER,
]

REVIEWS = ["A warm, funny and moving film.", "Two hours that I will never get back.", "It has a plot.", "", LONGER]

NAMES = [
    "My name is Wolfgang and I live in Berlin.",
    "🙂 Zoë Ångström left Siemens AG for São Paulo, then joined the U.N. in New  York.",
    "nothing to see here",
    "",
    'Anna-Lena Baumgartner met "O\'Brien" <of> AT&T in 東京 and Kyoto.',
    LONGER,
]

QUERIES = [
    ("Who steered the ferry?", STORY),
    ("Who steered the ferry?", WEATHER),
    ("who tuned the piano", LONGER),
    (LONG, LONGER),
    ("apples", ""),
]

QUESTIONS = [
    ("Who was at the wheel?", STORY),
    ("Where was the piano going?", STORY),
    ("Where does Zoë live?", "🙂 Zoë Ångström lives in São Paulo."),
    ("What is the capital?", "Oslo"),
    ("Who tuned the piano?", LONGER),
    ("What did the farmers move?", LONGER),
    ("How much did the tuning cost?", WEATHER * 7 + ENDING + " " + WEATHER * 7),
]
