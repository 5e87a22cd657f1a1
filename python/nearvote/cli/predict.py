"""``nearvote predict``."""

from argparse import Namespace
from collections import Counter
from contextlib import closing, nullcontext

import pyarrow as pa

from nearvote._base.spelling import quoted
from nearvote._base.system import can_seek
from nearvote._model.model import Model
from nearvote.cli.answers import Answers
from nearvote.cli.background import one_behind
from nearvote.cli.queries import open_queries
from nearvote.cli.streams import open_output
from nearvote.cli.tables.writing import open_writer, output_format


def run(options: Namespace, model: Model) -> None:
    form = output_format(options.output, options.format)
    with open_output(options.output, [options.model, options.table]) as output:
        answers = Answers(model, options, is_typed=form.name == "parquet")
        with open_queries(model, options.keep, options, "get an empty prediction") as queries:
            table, kept = queries.reader.table, list(dict.fromkeys(queries.other_places))
            fields = [(table.header[place], table.type_of(place)) for place in kept]
            fields += answers.fields
            for name, count in Counter(name for name, _ in fields).items():
                if count > 1:
                    raise ValueError(f"the output would have two columns called {quoted(name)}.")
            batches = queries.batches(len(answers.fields), shows_progress=not output.isatty())
            overlaps = can_seek(output) and options.threads != 1
            with (
                open_writer(output, form, pa.schema(fields)) as write_now,
                one_behind(write_now) if overlaps else nullcontext(write_now) as write,
                closing(batches),
            ):
                for batch in batches:
                    good = queries.reader.good_rows(batch.block)
                    added = [cells for _, cells in answers.to(batch.queries(good))]
                    if not good.all():
                        places = pa.array(good.cumsum() - 1, mask=~good)
                        added = [cells.take(places) for cells in added]
                    write([*(batch.block.columns[place] for place in kept), *added])
