"""Usage: network_namespace.py create ID [RULE...] | delete ID

Has the network service make a namespace for a VMM of your own, and prints its path. A guest on the
tap "egress" there reaches what the rules allow, and nothing else.
"""

import sys

from connect import channel, messages, stubs

verb, network_id, *rules = sys.argv[1:]
network = messages("network")
networks = stubs("network").NetworkServiceStub(channel("network"))
reference = network.NetworkRef(network_id=network_id)

if verb == "delete":
    networks.DeleteNetwork(reference)
else:
    made = networks.CreateNetwork(reference)
    # These ids choose the secrets, the gateway's authority and the audit log in the vault.
    owner = {"org_id": "example", "project_id": "example", "sandbox_id": network_id}
    policy = {"allow": rules}
    networks.SetPolicy(
        network.SetNetworkPolicyRequest(network_id=network_id, policy=policy, **owner)
    )
    print(made.namespace_path)
