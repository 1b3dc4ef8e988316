"""Usage: vm_boot.py DISK NAMESPACE SCRIPT

Boots a microVM with the vm service, runs a shell script in it, and destroys it. DISK is a raw ext4
image on the node, and NAMESPACE a pinned network namespace such as network_namespace.py makes.
"""

import os
import secrets
import sys

from connect import channel, messages, stubs

disk, namespace, script = sys.argv[1:]
vm, process = messages("vm"), messages("process")
connection = channel("vm")
vms = stubs("vm").VmServiceStub(connection)
processes = stubs("process").ProcessServiceStub(connection)

# The caller chooses the id, so each call is safe to repeat.
vm_id = "example" + secrets.token_hex(8)
shape = {"cpus": 1, "memory_bytes": 256 << 20}
try:
    vms.Boot(vm.StartVmRequest(vm_id=vm_id, shape=shape, disk_path=disk, namespace_path=namespace))
    result = processes.Run(process.Command(sandbox_id=vm_id, shell=os.fsencode(script)))
    vms.Pause(vm.PauseVmRequest(vm_id=vm_id, sync=True))  # now the disk has all that it wrote
finally:
    vms.Destroy(vm.VmRef(vm_id=vm_id))

sys.stdout.buffer.write(result.stdout)
sys.exit(result.exit_code)
