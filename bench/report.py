"""Results as Markdown tables, ready for the docs."""

import pandas as pd


def show(title: str, table: pd.DataFrame) -> None:
    def rounded(value: object) -> object:
        return f"{float(f'{value:.3g}'):,g}" if isinstance(value, float) else value

    text = table.map(rounded).to_markdown(disable_numparse=True)
    print(f"{title}\n\n{text}\n", flush=True)
