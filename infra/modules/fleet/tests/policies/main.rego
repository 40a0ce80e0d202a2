package main

deny contains "no region is allowed" if count(data.regions) == 0
