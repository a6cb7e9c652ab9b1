from ....spec.ops.indexing.embedding import EMBEDDING
from ... import Tensor, constant, formula, take, where


@formula(EMBEDDING)
def embedding(weight: Tensor, indices: Tensor, padding_idx: int | None) -> Tensor:
    rows = take(weight, indices)
    if padding_idx is None:
        return rows
    return where((indices == padding_idx)[..., None], constant(rows), rows)
