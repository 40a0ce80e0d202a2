"""Runs LocalStack, mended."""

import tempfile
from typing import Any

from localstack.runtime.main import main
from localstack.services.s3 import provider as s3
from moto.ec2.models.launch_templates import LaunchTemplateBackend

from harness.emulators import one_write


def keep_template_tags_out_of_its_data() -> None:
    """A launch template's own tags come back as tags for its instances, so no plan is empty."""
    create = LaunchTemplateBackend.create_launch_template

    def create_apart(backend: Any, name: str, description: str, data: Any, *more: Any) -> Any:
        lists = data.get("TagSpecifications", [])
        data["TagSpecifications"] = [s for s in lists if s["ResourceType"] != "launch-template"]
        return create(backend, name, description, data, *more)

    LaunchTemplateBackend.create_launch_template = create_apart


def keep_objects_in_the_work_directory() -> None:
    """S3's directory is a fixed one in /tmp, which would outlive the run and be shared by all."""
    s3.DEFAULT_S3_TMP_DIR = tempfile.mkdtemp(prefix="s3-")


if __name__ == "__main__":
    keep_objects_in_the_work_directory()
    keep_template_tags_out_of_its_data()
    one_write.install()
    main()
