"""Reading from the disk what `decision.py` needs to know."""

from onnx_fixtures._build.decision import Observed, is_supplied_data
from onnx_fixtures._tree.state import CaseState


def observe(state: CaseState) -> Observed:
    """This hashes the sources, so that it happens before any stage reads them."""
    supplied_data = state.supplied_data()
    names, patterns = list(supplied_data), list[str]()
    if state.lock and state.knows_sources:
        names += filter(is_supplied_data, state.lock.sources)
        for entry in state.lock.stages.values():
            names += entry.sources
            patterns += entry.globs
    return Observed(
        settings=state.setup.settings(state.spec.home),
        sources={name: state.source_hash(name) for name in names},
        matches={pattern: state.find(pattern) for pattern in patterns},
        damage=state.damage,
        supplied_data=supplied_data,
        data_sets=state.listing.data_sets,
        carried=state.carried(supplied_data),
        is_half_published=state.is_half_published,
        has_recipe=state.has_recipe,
        knows_sources=state.knows_sources,
    )
