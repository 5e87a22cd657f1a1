"""Results as Markdown tables, ready for the docs."""

import pandas as pd


def show(title: str, table: pd.DataFrame) -> None:
    def rounded(value: object) -> object:
        if not isinstance(value, float):
            return value
        return "" if pd.isna(value) else f"{float(f'{value:.3g}'):,g}"

    text = table.map(rounded).to_markdown(disable_numparse=True)
    print(f"{title}\n\n{text}\n", flush=True)
