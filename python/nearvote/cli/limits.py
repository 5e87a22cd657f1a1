"""What the command refuses to go beyond. docs/command.md states the same figures."""

MAX_COLUMNS = 10_000
MAX_LINE_LENGTH = 1_000_000
#: The header is sought among this many rows.
MAX_HEADER_ROW = 100
#: Of all its sheets, unpacked. That is some five million cells.
MAX_WORKBOOK_BYTES = 250_000_000
#: These two hold for one-hot encoding, under a fixed metric.
MAX_CATEGORIES = 1_000
MAX_ENCODED_FEATURES = 20_000
MAX_EXPLAINED = 1_000
MAX_ID_LENGTH = 200
MAX_CLASSES = 5_000
#: The core's limit, which keeps squared distances finite.
MAX_MAGNITUDE = 1e150
