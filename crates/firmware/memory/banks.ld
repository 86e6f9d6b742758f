/* Four banks of unequal size in the board's BANKS, with gaps. Two have odd addresses. */
banks_start = ORIGIN(BANKS);
banks_end = ORIGIN(BANKS) + LENGTH(BANKS);

bank0_start = banks_start + 32;
bank0_end = banks_start + LENGTH(BANKS) / 8;
bank1_start = bank0_end + 33;
bank1_end = banks_start + LENGTH(BANKS) / 4 - 3;
bank2_start = bank1_end + 6;
bank2_end = banks_end - LENGTH(BANKS) / 8;
bank3_start = bank2_end + 64;
bank3_end = banks_end - 32;
