package examples_test

plan(type, actions, change) := {"resource_changes": [{
	"address": "it",
	"type": type,
	"change": object.union(change, {"actions": actions}),
}]}

ingress(change) := plan("aws_vpc_security_group_ingress_rule", ["create"], change)

from(cidr, port) := {"after": {"cidr_ipv4": cidr, "ip_protocol": "tcp", "from_port": port, "to_port": port}}

test_replacing_a_database_is_refused if {
	count(data.keep_data.deny) == 1 with input as plan("aws_db_instance", ["create", "delete"], {})
	count(data.keep_data.deny) == 0 with input as plan("aws_db_instance", ["update"], {})
}

test_program_in_a_module_is_refused if {
	module := {"resources": [{"address": "data.external.it", "type": "external"}]}
	root := {"module_calls": {"a": {"module": module}}}
	data.no_commands.deny == {"data.external.it runs a program"} with input.configuration.root_module as root
}

test_only_https_is_open_to_the_internet if {
	count(data.open_ingress.deny) == 1 with input as ingress(from("0.0.0.0/0", 22))
	count(data.open_ingress.deny) == 0 with input as ingress(from("0.0.0.0/0", 443))
	count(data.open_ingress.deny) == 0 with input as ingress(from("10.0.0.0/8", 22))
}

test_unknown_source_is_refused if {
	count(data.open_ingress.deny) == 1 with input as ingress({"after": {}, "after_unknown": {"cidr_ipv4": true}})
}

test_large_change_warns if {
	changes := [{"change": {"actions": ["create"]}} | some _ in numbers.range(1, 51)]
	data.large_change.warn == {"the plan changes 51 resources"} with input.resource_changes as changes
}
