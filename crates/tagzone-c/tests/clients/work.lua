-- Grows and drops tables and strings, so that the collector frees and reallocates.
local function tree(depth)
  return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) }
end
local function count(node)
  return node[1] and 1 + count(node[1]) + count(node[2]) or 1
end
for depth = 4, 15 do print(depth, count(tree(depth))) end

local words = {}
for number = 1, 40000 do words[number] = ("x"):rep(number % 37) .. number * 7919 % 10007 end
table.sort(words)
print(#table.concat(words, " "):gsub("x+", string.upper), words[1], words[#words])
print(io.popen("echo from a child"):read("l"))
