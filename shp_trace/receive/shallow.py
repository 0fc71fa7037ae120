"""OTLP's messages, with each attribute left as its bytes.

Python pays for each object that it takes from a message. Most attributes repeat from span to
span, so as bytes they can be judged once and looked up after that.
"""

from typing import Any

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass


def shallow(message: Any) -> Any:
    """Give a class with the same bytes on the wire as `message`."""
    pool = DescriptorPool()
    _add(pool, message.DESCRIPTOR.file)
    return GetMessageClass(pool.FindMessageTypeByName(message.DESCRIPTOR.full_name))


def _add(pool: DescriptorPool, file: FileDescriptor) -> None:
    for dependency in file.dependencies:
        _add(pool, dependency)
    copy = FileDescriptorProto.FromString(file.serialized_pb)
    for outer in copy.message_type:
        for field in (field for each in (outer, *outer.nested_type) for field in each.field):
            if field.name == "attributes":
                field.type = FieldDescriptorProto.TYPE_BYTES
                field.ClearField("type_name")
    pool.Add(copy)
