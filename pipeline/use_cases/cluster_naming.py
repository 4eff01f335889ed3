"""Naming a cluster: a few members become examples of a type, and all are filed as that type."""

from collections.abc import Collection

from pipeline.database import clusters
from pipeline.database.clusters import TypeChoice
from pipeline.engines import cluster_sandbox_api
from pipeline.runtime.services import Services
from pipeline.use_cases.type_definitions import (
    FormDefinition,
    declare_specimen_names,
    parse_type_name,
    save_definition,
)
from pipeline.use_cases.type_examples import add_document_examples
from shared.errors import NotFoundError, RefusedError

_EXAMPLE_COUNT = 5
_MAX_CANDIDATE_COUNT = 200


def get_member_ids(services: Services, cluster_id: str) -> list[str]:
    """Return the ids of the documents in `cluster_id`, most typical first."""
    with services.database.open_connection() as connection:
        member_ids = clusters.list_member_ids(connection, cluster_id)
    if not member_ids:
        raise NotFoundError(f"No cluster has the id {cluster_id[:40]!r}. It may have been named.")
    return member_ids


def name_cluster(
    services: Services,
    cluster_id: str,
    raw_type_name: str,
    actor: str,
    form: FormDefinition | None = None,
    excluded_ids: Collection[str] = (),
) -> tuple[str, int]:
    """Assign a type to the members of `cluster_id` other than `excluded_ids`.

    With `form`, the type must be new. Return its normalized name and the number of documents, which
    are filed once the examples have been read.
    """
    type_name, excluded_id_set = parse_type_name(raw_type_name), set(excluded_ids)
    all_member_ids = get_member_ids(services, cluster_id)
    member_ids = [job_id for job_id in all_member_ids if job_id not in excluded_id_set]
    if not member_ids:
        raise RefusedError("Every document of the cluster is excluded.")
    if form:
        save_definition(services, type_name, form, expected_version=None)
    else:
        declare_specimen_names(services, type_name)
    # Exclusions are saved before the examples, because those start the reclassification.
    with services.database.begin_transaction() as connection:
        clusters.save_type_choice(connection, excluded_id_set, TypeChoice(excluded_type=type_name))
    _add_examples(services, type_name, member_ids)
    with services.database.begin_transaction() as connection:
        clusters.save_type_choice(connection, member_ids, TypeChoice(type_name, actor))
    services.database.flush_to_disk()
    return type_name, len(member_ids)


def _add_examples(services: Services, type_name: str, member_ids: list[str]) -> None:
    # The least typical fifth is skipped, because a wrong member would teach its layout to the type.
    typical_ids = member_ids[: max(_EXAMPLE_COUNT, len(member_ids) * 4 // 5)]
    with services.database.open_connection() as connection:
        step = -(-len(typical_ids) // _MAX_CANDIDATE_COUNT)
        signatures = clusters.get_signatures(connection, typical_ids[::step])
    candidate_ids = sorted(signatures)
    indices = services.sandbox.call_function(
        cluster_sandbox_api.select_examples,
        [signatures[job_id] for job_id in candidate_ids],
        _EXAMPLE_COUNT,
    )
    with services.database.open_connection() as connection:
        jobs = clusters.get_jobs(connection, [candidate_ids[index] for index in indices])
    add_document_examples(services, type_name, jobs)
