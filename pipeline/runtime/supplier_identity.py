"""Identification of a document's supplier among the stored ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from pipeline.database import supplier_index, suppliers
from pipeline.domain.suppliers import identity
from pipeline.domain.suppliers.evidence import SupplierEvidence
from pipeline.domain.suppliers.identity import KnownSupplier
from pipeline.domain.suppliers.master_data import (
    MasterDataMatches,
    MasterList,
    MasterRecord,
    create_supplier_id_term,
)
from pipeline.domain.suppliers.names import hash_key_parts, normalize_name
from pipeline.domain.suppliers.terms import Posting


@dataclass(frozen=True)
class SupplierMatch:
    # The key is "" if the document has no supplier name and matches no known supplier.
    known: KnownSupplier
    # The display name, or None if no document of this supplier has been accepted yet.
    stored_name: str | None
    # The best matches in suppliers.csv.
    listed_records: Sequence[MasterRecord]

    @property
    def listed(self) -> MasterRecord | None:
        return self.listed_records[0] if len(self.listed_records) == 1 else None


def identify_supplier(
    connection: Connection,
    evidence: SupplierEvidence,
    matches: MasterDataMatches,
    listed_records: Sequence[MasterRecord],
    postings: Sequence[Posting],
) -> SupplierMatch:
    """Return the known supplier of `evidence`, or a new one. `postings` are those of its terms."""
    listed = listed_records[0] if len(listed_records) == 1 else None
    id_terms = [create_supplier_id_term(listed.supplier_id)] if listed else []
    counts = identity.count_shared_terms(evidence.list_terms() + id_terms, postings)
    candidates = supplier_index.get_known_suppliers(
        connection, identity.list_candidate_keys(evidence, counts, postings)
    )
    listed_ids = {record.supplier_id for record in matches.select_records(MasterList.SUPPLIERS)}

    def is_other_entry(known: KnownSupplier) -> bool:
        # An id that is no longer listed does not count, so history survives a renumbering.
        if listed is None or listed.supplier_id in known.supplier_ids:
            return False
        return not listed_ids.isdisjoint(known.supplier_ids)

    eligible_candidates = [known for known in candidates.values() if not is_other_entry(known)]
    if known := identity.resolve_supplier(evidence, counts, eligible_candidates):
        row = suppliers.get_supplier(connection, known.key)
        return SupplierMatch(known, row.name if row else None, listed_records)

    # The key is derived from the name, so that a new supplier's concurrent documents agree on it.
    name = normalize_name(listed.names[0] if listed else evidence.name)
    key = hash_key_parts(name) if name else ""
    while row := suppliers.get_supplier(connection, key):
        known = supplier_index.get_known_suppliers(connection, [row.key])[row.key]
        # A revision may have given the supplier with this key another name.
        has_name = not known.names or name in map(normalize_name, known.names)
        if has_name and not is_other_entry(known):
            return SupplierMatch(known, row.name, listed_records)
        key = hash_key_parts(key)
    return SupplierMatch(KnownSupplier(key), None, listed_records)
