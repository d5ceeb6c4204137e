"""Whether a request for slots fits a set of like nodes, and the scheduler's words when it does not."""


def shortage(*, slots, cores, gpus, nodes, exclusive, eligible, node_cores, node_gpus):
    """Why `eligible` nodes can never hold the request, or None. `cores` and `gpus` are for each slot."""
    usable = min(nodes or eligible, eligible)
    if nodes and nodes > eligible:
        why = f"{nodes} {'exclusive ' * exclusive}node(s), only {eligible} eligible"
    elif gpus and (room := usable * (node_gpus // gpus)) < slots:
        why = f"{slots} slot(s) with {gpus} GPU(s) each, only {room} available"
        why += f" (total GPUs: {eligible * node_gpus})"
    elif (room := usable * (node_cores // cores)) < slots:
        why = f"{slots} slot(s) of {cores} core(s), only {room} such slot(s) available"
        why += f" (total cores: {eligible * node_cores})"
    else:
        return None
    return f"unsatisfiable request: need {why}"


def nodes_needed(*, slots, cores, gpus, node_cores, node_gpus):
    each = min(node_cores // cores, node_gpus // gpus if gpus else slots)
    return -(-slots // max(each, 1))
