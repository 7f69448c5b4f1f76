package datafile_test

import (
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

func findTable(text string) (datafile.Found, bool) {
	return datafile.FindTable(datafile.FirstLines(text, datafile.HeadLines), []string{"text"})
}

func TestTablesAreFound(t *testing.T) {
	for text, want := range map[string]datafile.Found{
		"```csv\nid,text\n1,late\n```":                                                {Separator: ",", Titles: 1},
		"id,body\n1,\n2,late":                                                         {Separator: ","},
		"id,body\n1,hello, you\n2,late":                                               {Separator: ","},
		"body;id\n\"one\ntwo\";1":                                                     {Separator: ";"},
		"T-1, my parcel is late, sadly\nT-2, thanks":                                  {Separator: ","},
		"my parcel is late, 0.5\ncharged twice, 0.7":                                  {Separator: ","},
		`"late", "delivery"` + "\n" + `"twice", "bill"`:                               {Separator: ","},
		"late\tdelivery\ntwice\tbill\turgent":                                         {Separator: "\t"},
		"标题,内容\n包裹,没有到\n密码,忘记了\n账单,扣了两次":                                              {Separator: ","},
		`"text" "n"` + "\n" + `"1" "hello you" 3`:                                     {Separator: " "},
		"| a | b |\n|---|---|\n| x | y |":                                             {Separator: "|"},
		"Tickets\nby Ann\nid,body\n1,late\n2,lost":                                    {Separator: ",", Titles: 2},
		"Tickets\nticket number, text\nT-1, it is late":                               {Separator: ",", Titles: 1},
		"it is late, delivery\nI paid it twice, billing\nit was lost, delivery":       {Separator: ","},
		"Subject, Body\nLate, it is late\nBill, I paid twice\nLost, it was not there": {Separator: ","},
		strings.Repeat("a film,good\n", 9) + "a film, too long,bad":                   {Separator: ","},
	} {
		if got, _ := findTable(text); got != want {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestProseAndListsAreNoTables(t *testing.T) {
	for _, text := range []string{
		"[2024-01-02 10:00:00,123] INFO started\n[2024-01-02 10:00:01,456] WARN slow",
		"2024-01-02 10:00:00 | INFO | started\n2024-01-02 10:00:01 | WARN | slow",
		`::1 "GET /" 200 "Mozilla (X11; Linux)"` + "\n" + `::1 "GET /a" 200 "Mozilla (X11; Linux)"`,
		"thanks ;)\nok ;)\nsee you",
		"It was March 3, 2020\nWe met on May 5, 2021\nThat is all",
		"1.\tFirst do this\n2.\tThen do that",
		"•\tFirst do this\n•\tThen do that",
		"# Title\n\nSome words, here.\n\n| id | text |\n|---|---|\n| 1 | a |",
		"Title\n-----\nSome words",
		"Smith, Ann\nJones, Bo\nRoe, Cy\nDoe, Di",
		"Statue of Liberty, USA\nTower of London, UK\nGolden Gate Bridge, USA",
		"tench, Tinca tinca\ngoldfish, Carassius auratus\ngreat white shark, white shark, man-eater\ntiger shark, Galeocerdo cuvieri\nhen",
		"Case=Nom|POS=NOUN\nCase=Acc|Number=Sing|POS=NOUN\nPOS=X",
		"[0,2]\n[4,6]",
		strings.Repeat("word, ", 100_000) + "\nend",
	} {
		if got, ok := findTable(text); ok {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestMails(t *testing.T) {
	for text, isRefused := range map[string]bool{
		"Content-Type: multipart/mixed; boundary=x\nFrom: a@example.com\n\n--x\n":                   true,
		"from: a@example.com\r\ncontent-transfer-encoding: BASE64\r\n\r\nYQ==\r\n":                  true,
		"From a@example.com Mon Jan 1 10:00:00 2024\nTo: b\nContent-Type: multipart/mixed\n\n--x\n": true,
		"From: a@example.com\nContent-Type: text/plain\n\nHello\n":                                  false,
		"Host: example.com\nContent-Type: multipart/form-data\n\nWhy does this fail?\n":             false,
	} {
		if err := datafile.CheckMail([]byte(text)); (err != nil) != isRefused {
			t.Errorf("%q gave %v", text, err)
		}
	}
	if !datafile.IsMail([]byte("Received: from mx.example.com\n\tby b.example.com\n")) {
		t.Error("a server's note is not taken for a mail")
	}
	if datafile.IsMail([]byte("Received: from my aunt\n")) {
		t.Error("a sentence is taken for a mail")
	}
}
