# Refuses an AWS ingress rule that opens anything but HTTPS to the internet.
package open_ingress

rules contains resource if {
	some resource in input.resource_changes
	resource.type == "aws_vpc_security_group_ingress_rule"
	resource.change.after != null
}

is_https(rule) if [rule.ip_protocol, rule.from_port, rule.to_port] == ["tcp", 443, 443]

deny contains msg if {
	some resource in rules
	some key in ["cidr_ipv4", "cidr_ipv6"]
	endswith(resource.change.after[key], "/0")
	not is_https(resource.change.after)
	msg := sprintf("%s is open to the internet", [resource.address])
}

# A value that is known only after the apply would pass the rule above.
deny contains msg if {
	some resource in rules
	some key in ["cidr_ipv4", "cidr_ipv6"]
	resource.change.after_unknown[key] == true
	not is_https(resource.change.after)
	msg := sprintf("%s has a source that is not known until the apply", [resource.address])
}
