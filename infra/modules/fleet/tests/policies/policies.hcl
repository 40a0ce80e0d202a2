policy "regions" {
  query = "data.main.deny"
}
