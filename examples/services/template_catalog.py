"""Usage: template_catalog.py NAME DOCKERFILE

Keeps a catalog for a builder of your own. The template service checks the recipe, and says whether
it has changed since the version that NAME points at. If so, this records and publishes a new one.
"""

import secrets
import sys
from pathlib import Path

from connect import channel, messages, stubs

name, dockerfile = sys.argv[1:]
template = messages("template")
templates = stubs("template").TemplateServiceStub(channel("template"))

recipe = {"name": name, "dockerfile": Path(dockerfile).read_bytes()}
plan = templates.PlanBuild(template.PlanBuildRequest(project_id="example", recipe=recipe))
if not plan.unchanged:
    # Here your builder would make the disk, and learn its size and its commands' defaults.
    version = plan.template
    version.version = "example" + secrets.token_hex(8)
    version.least_disk_bytes = 1 << 30
    version.defaults.cwd = "/"
    templates.RecordVersion(version)
    templates.PublishVersion(template.VersionRef(version=version.version))

current = templates.GetTemplate(template.TemplateRef(project_id="example", name=name))
print("unchanged" if plan.unchanged else "published", current.version)
