# Refuses a root that runs commands of its own on the runner, in any module.
package no_commands

resources contains resource if {
	walk(input.configuration.root_module, [path, resource])
	path[count(path) - 2] == "resources"
}

deny contains msg if {
	some resource in resources
	count(resource.provisioners) > 0
	msg := sprintf("%s has a provisioner", [resource.address])
}

deny contains msg if {
	some resource in resources
	resource.type == "external"
	msg := sprintf("%s runs a program", [resource.address])
}
