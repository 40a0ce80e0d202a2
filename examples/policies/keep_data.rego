# Refuses to destroy or replace a resource that holds data.
package keep_data

stateful := {
	"aws_db_instance", "aws_dynamodb_table", "aws_rds_cluster", "aws_s3_bucket",
	"azurerm_postgresql_flexible_server", "azurerm_storage_account",
	"google_sql_database_instance", "google_storage_bucket",
}

deny contains msg if {
	some resource in input.resource_changes
	resource.type in stateful
	"delete" in resource.change.actions
	msg := sprintf("%s holds data, and would be destroyed", [resource.address])
}
