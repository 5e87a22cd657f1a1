"""The names by which a TableModel pickled by release 0.1 asks for a cache, which is dropped."""


class Vocabulary:
    """Takes the state of the cache."""


value_key = None
