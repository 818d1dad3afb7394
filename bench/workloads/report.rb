# Builds, groups and formats records. Run: ruby report.rb
total = 0
12.times do
  rows = (1..30_000).map { |i| { id: i, name: "customer number #{i} of the northern region", items: [i] * (i % 9) } }
  groups = rows.group_by { |row| row[:id] % 100 }
  total += groups.sum { |_, members| members.map { |row| row[:name].upcase.split.join("-") }.sort.join.size }
end
puts total
