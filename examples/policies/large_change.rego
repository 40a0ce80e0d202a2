# Warns of a plan that is hard to review, or that leaves part of the root out.
package large_change

changed := [resource |
	some resource in input.resource_changes
	not resource.change.actions in [["no-op"], ["read"]]
]

warn contains sprintf("the plan changes %d resources", [count(changed)]) if count(changed) > 50

warn contains sprintf("%s planned only some targets", [input.run.created_by.username]) if {
	count(input.run.target_addrs) > 0
}
