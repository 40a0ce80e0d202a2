# EC2 refuses a fleet that offers one instance type twice in a zone.

locals {
  # A fixed number, since the subnets may be unknown at plan. It is one more than a region has
  # zones, so a longer list repeats a zone within these.
  subnets_checked = 7

  zones = {
    for name in keys(var.pools) : name => {
      for index in range(local.subnets_checked) :
      data.aws_subnet.checked["${name} ${index}"].id => data.aws_subnet.checked["${name} ${index}"].availability_zone...
    }
  }

  has_one_subnet_to_a_zone = {
    for name, zones in local.zones : name => length(distinct([for zone in zones : zone[0]])) == length(zones)
  }
}

data "aws_subnet" "checked" {
  for_each = { for pair in setproduct(keys(var.pools), range(local.subnets_checked)) : "${pair[0]} ${pair[1]}" => pair }

  id = element(var.pools[each.value[0]].subnet_ids, each.value[1])
}
