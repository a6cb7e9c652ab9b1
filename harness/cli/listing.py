"""opconform list"""

from . import console


def list_(spec: console.Specs = None) -> None:
    """Show the operators and implementations that are available, and why the rest are not."""
    from concurrent.futures import ThreadPoolExecutor

    from tabulate import tabulate

    from ...reports.manual import first_sentence
    from ...reports.terminal import plain
    from ..model import catalog, sources
    from ..model.errors import UsageError
    from ..model.protocol import Load
    from ..worker.client import Worker

    definitions = catalog.load(spec or ())
    specs = tuple(str(file.resolve()) for file in spec or ())

    def tried(name: str) -> tuple[str, str, str]:
        """Only loading it shows whether a device or an import is missing."""
        built_in = sources.BUILT_IN.get(name)
        try:
            with Worker(Load(sources.resolve(name), specs), 60) as worker:
                description = worker.description
        except UsageError as error:
            reason = str(error).removeprefix(f"Cannot load {name}").removeprefix(name)
            return name, "no", plain(reason.lstrip(":, "))
        missing = [op for op in definitions if op not in description.functions]
        has = f"all but {', '.join(missing)}" if missing else "all operators"
        if len(missing) > len(description.functions):
            has = ", ".join(description.functions)
        what = built_in.summary if built_in else "an entry point"
        return name, "yes", f"{what}: {has}"

    operators = [
        (name, len(each.operator.all_clauses), plain(first_sentence(each.operator)))
        for name, each in definitions.items()
    ]
    print(
        tabulate(operators, ["operator", "clauses", "meaning"], maxcolwidths=[None, None, 70]),
        flush=True,
    )
    names = [*sources.BUILT_IN, *sources.installed()]
    with ThreadPoolExecutor(4) as threads:
        rows = [(plain(name), *rest) for name, *rest in threads.map(tried, names)]
    print()
    print(tabulate(rows, ["implementation", "available", ""], maxcolwidths=[None, None, 70]))
