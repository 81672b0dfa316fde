module example.com/hello

go 1.26

require example.com/greeting v1.0.0

replace example.com/greeting => ./greeting
